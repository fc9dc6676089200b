// Package test holds the tests that cross packages or processes, and the benchmarks. A test of one package's rule lies
// in the folder of that package.
//
// Most tests here use internal/testkit/world, which runs the real engine on every back end under a fake clock and can
// inject storage faults. Those that use the type site, in process_test.go, start real processes on the real clock.
package test
