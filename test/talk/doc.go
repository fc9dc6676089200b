// Package talk tests requests, streams, heartbeats, time limits and raise-or-start on the whole engine.
package talk
