//go:build race

package world

// RaceDetector says whether the tests run under the race detector.
const RaceDetector = true
