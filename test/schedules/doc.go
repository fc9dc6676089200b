// Package schedules tests schedules on the whole engine.
package schedules
