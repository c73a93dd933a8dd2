// Command whoami stands in for reconq's programs, which take minutes to compile.
// As with them, its imports make it dynamic unless cgo is off.
package main

import "os/user"

func main() { _, _ = user.Current() }
