package task

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
)

// Sender is where a message can be sent from: a [*Context] or an [*EntityContext].
type Sender interface {
	// send takes a step that gets no reply.
	send(step history.Event) error
	newID() string
	rules() sendRules
}

// sendRules is what a sender's steps are checked against.
type sendRules struct {
	// strict is false in an episode that first ran without the checks on values, times and tags.
	strict bool
	// inheritedTags are the tags that a new instance gets from the sender.
	inheritedTags map[string]string
}

// send takes the step of a signal, an event or a start, none of which gets a reply.
func send[In any](from Sender, c *call, in In) error {
	if err := setInput(c, from.rules(), in); err != nil {
		return fmt.Errorf("%s: %w", describe(c.step), NonRetriable(err))
	}
	if err := from.send(c.step); err != nil {
		return fmt.Errorf("%s: %w", describe(c.step), err)
	}
	return nil
}

// setInput puts the input into the call's step. It returns the first thing that is wrong with the call.
func setInput[In any](c *call, rules sendRules, in In) error {
	input, inputErr := encode(rules.strict, "the input", in)
	input.storeIn(&c.step)
	if c.tooFarAhead && !rules.strict { // A strict episode takes such a time for "never".
		return limit.Refuse("its time is too far ahead; choose a time before the year 9999")
	}
	timeErr := limit.CheckTimeLimit(c.step.Timeout, c.step.Grace)
	return cmp.Or(limit.CheckName("name", c.step.Name), c.invalid, timeErr, inputErr, rules.checkTags(c.step.Tags))
}

// checkTags checks a step's tags together with the inherited ones. Each set has been checked by itself already.
func (r sendRules) checkTags(tags map[string]string) error {
	if !r.strict || len(r.inheritedTags) == 0 || len(tags) == 0 {
		return nil
	}
	all := maps.Clone(r.inheritedTags)
	maps.Copy(all, tags)
	return limit.CheckTags(all)
}

func (c *Context) send(step history.Event) error {
	c.x.parkIfRunaway()
	if err := c.Err(); err != nil {
		return err
	}
	if err := c.x.current.section.admit(&step); err != nil {
		return NonRetriable(err)
	}
	c.x.takeStep(step, nil)
	return nil
}

func (c *Context) newID() string { return c.NewID() }

func (c *Context) rules() sendRules {
	c.x.enter()
	return sendRules{strict: c.x.strict, inheritedTags: c.x.start.Tags}
}
