package monitor

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views/versions"
)

// observed is a build of 10,000 events that was seen at these offsets, ten seconds apart.
func observed(offsets ...int64) (c consumer) {
	for i, offset := range offsets {
		c.Status = versions.Status{State: projector.Loading, Partitions: []projector.Lag{{Offset: offset, End: 10_000, Events: 10_000 - offset}}}
		c.history = extend(c.history, c.Status, time.Unix(int64(10*i), 0))
	}
	return c
}

func TestPlotsScaleToARoundTop(t *testing.T) {
	plots := observed(0, 1000, 5000, 7500).Plots()
	assert.Equal(t, 500.0, plots[0].Top)
	assert.Equal(t, "M333 800L667 200L1000 500", plots[0].Line)
	assert.Equal(t, "M0 0L333 100L667 500L1000 750", plots[1].Line)
}

func TestABuildTellsItsRateAndTheTimeLeft(t *testing.T) {
	assert.Equal(t, "1,000 of 10,000 events read", observed(1000).Stage())
	assert.Equal(t, "2,000 of 10,000 events read, 100 a second, about 80 s left", observed(1000, 2000).Stage())
	assert.Equal(t, "filling the views and their indexes", observed(1000, 10_000).Stage())
	assert.Zero(t, observed(5000, 0).Rate(), "a build that starts over")
}

func TestHistoryIsBounded(t *testing.T) {
	assert.Len(t, observed(make([]int64, 1000)...).history, 61)
}
