// Package testenv runs the real parts that end-to-end tests, the demo and
// benchmarks need: an API server, Redis, reconq's own programs, and a proxy that
// breaks the links between them.
//
// Everything listens on loopback and keeps its files in a temporary folder. A
// context bounds only the call that it is passed to: what a Start function
// returns runs until it is stopped.
package testenv
