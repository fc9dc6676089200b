// Package manual tests what users are told: it compiles the code and runs the commands
// that the README and the docs show, and holds the public API to its listing.
package manual
