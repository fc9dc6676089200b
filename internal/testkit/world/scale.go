package world

import "os"

// Soak says that the run includes the cases that take too long for every run. "make soak" asks for them.
var Soak = os.Getenv("SOAK") != ""

// Scale returns the full count in a soak, and otherwise or under the race detector a tenth of it.
func Scale(full int) int {
	if RaceDetector || !Soak {
		return full / 10
	}
	return full
}

// Scaled is like [Scale], but returns at most 120 on Azure, since the emulator is slow.
func (w *World) Scaled(full int) int {
	if w.IsAzure() {
		return min(Scale(full), 120)
	}
	return Scale(full)
}

// FullOnSQLite is like [Scale], but returns the full count on SQLite in every run without the race detector.
func (w *World) FullOnSQLite(full int) int {
	if w.BackEnd.Name == SQLite.Name && !RaceDetector {
		return full
	}
	return Scale(full)
}
