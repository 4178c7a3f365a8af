// Package stacks, once imported, gives threads smaller stacks in a process whose data is limited, as by ulimit -d.
//
// A program that can load a GPU's driver has the C library's threads, and that limit counts all 8 MiB of each one's stack,
// touched or not. On 16 cores that would be more than 200 MiB. It is a package so that it runs before most threads start.
package stacks
