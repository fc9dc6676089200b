// Package encryption tests hubs that have a codec, on each store.
package encryption
