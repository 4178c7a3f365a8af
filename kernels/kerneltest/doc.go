// Package kerneltest checks and times a [kernels.Device]. It serves Transducer's own tests
// and benchmarks, and it and the packages below it may change in any release.
//
// [Run] holds a device to one list of cases, whose answers come from the float64 loops of
// package reference. [RunDeterministic] checks that parallel sums repeat bit for bit. Inputs
// are exact in bf16. Whatever the contract says to ignore holds NaN, outputs start as NaN,
// sums start away from zero, and every byte outside the outputs must be as it was afterwards.
//
// [Kernels] and [Shaped] list benchmarks, which share the cases' set-up and so also check
// what they time. [Spy] wraps a device for the tests of code that uses one.
//
// The cases lie under internal, in one package for each family of operations. They are
// written with internal/rig, whose bounds.go says how near a result must be.
package kerneltest
