// Package pgtest gives tests and benchmarks real PostgreSQL servers, which are thrown away afterwards.
//
// [New] returns an empty database on a server that all the tests of a binary share. A test that stops or reconfigures
// its server starts one of its own with [NewServer]. Every server listens on a free port, has a random password, syncs
// its commits, and ends with the process that has started it.
//
// The programs are those in PGTEST_BIN, else those that "make test" has fetched, else the installed ones.
package pgtest
