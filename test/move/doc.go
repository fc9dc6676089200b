// Package move tests the moving of hubs on the whole engine.
package move
