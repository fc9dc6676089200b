// Package growth measures how the cost of a job grows with its size.
package growth
