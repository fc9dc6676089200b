package doctor_test

import (
	"testing"

	"github.com/taskhub-go/durable/internal/testkit/world"
)

func TestMain(m *testing.M) { world.RunTests(m) }
