// Package test holds the tests that cross packages or processes, and the benchmarks.
//
// Most run the real engine on every back end under a fake clock, with storage
// faults injected by a wrapper. Those in process_test.go use real processes.
package test
