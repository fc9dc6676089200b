// Package flow tests fairness, queues, priorities and limits on the whole engine.
package flow
