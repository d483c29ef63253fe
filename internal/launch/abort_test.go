package launch

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/transport"
)

var (
	errCause  = errors.New("the matrix is singular")
	errSequel = fault.At(2, fault.Closed("exchange"))
)

func TestACauseOnAnyNodeIsPrintedBeforeItsSequels(t *testing.T) {
	var places []transport.Place
	for node := range int32(40) {
		places = append(places, transport.Place{Node: node})
		for rank := range places {
			require.Greater(t, delay(places, 0, errSequel), delay(places, rank, errCause)+headStart)
			require.LessOrEqual(t, delay(places, rank, errSequel).Seconds(), 3.5, "the launcher needs a second too")
		}
	}
}

func TestACanceledWaitDoesNotHideTheCause(t *testing.T) {
	config := Config{Ranks: 3, Goroutines: true, Target: CPU}
	require.NoError(t, config.resolve())
	crew := &goroutineWorld{hub: transport.NewHub(3), cancel: func(error) {}}
	require.NoError(t, crew.start(&config))
	for rank, err := range []error{errSequel, context.Canceled, errCause} {
		crew.run(t.Context(), crew.comms[rank], func(context.Context, *group.Comm) error { return err })
	}
	require.NoError(t, crew.release())
	require.EqualError(t, crew.first, "rank 2: the matrix is singular")
}
