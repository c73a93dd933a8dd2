// Greet is a program for the test of Build.
package main

import "fmt"

func main() { fmt.Println("hello") }
