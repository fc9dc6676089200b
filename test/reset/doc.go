// Package reset holds the tests of resets, on each store. It has only tests.
package reset
