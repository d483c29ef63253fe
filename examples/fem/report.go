package main

import (
	"context"
	"fmt"
	"math"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/examples/internal/program"
	"github.com/ferrycomm/ferry/op"
)

// report describes a finished run.
type report struct {
	Triangles  int    `json:"triangles"`
	Nodes      int64  `json:"nodes"`
	Ranks      int    `json:"ranks"`
	Device     string `json:"device"` // rank 0's: "cpu" or "cuda"
	Iterations int    `json:"iterations"`
	// MaxError is the largest distance of u from the known solution, at the node Worst. Limit is what that may be.
	MaxError float64 `json:"max_error"`
	Worst    int64   `json:"worst_node"`
	Limit    float64 `json:"limit"`
}

// newReport compares every copy of u with the known solution. It is collective.
func newReport(ctx context.Context, s *solver, m mesh, iterations int) (report, error) {
	u, err := buffers.Download(ctx, s.c.Stream(), s.u)
	if err != nil {
		return report{}, err
	}
	var worst op.Loc[float64]
	for i, c := range m.corners {
		if distance := math.Abs(u[i] - exact(c.X, c.Y)); distance > worst.Value || math.IsNaN(distance) {
			worst = op.Loc[float64]{Value: distance, Index: m.ids[i]}
		}
	}
	worst, err = comm.AllreduceValue(ctx, s.c, worst, op.Max)
	side := float64(m.side)
	return report{
		Triangles: 2 * m.side * m.side, Nodes: s.nodes, Ranks: s.c.Size(), Device: program.Device(s.c), Iterations: iterations,
		// Linear elements err at their nodes by h² log(1/h) times the solution's curvature.
		MaxError: worst.Value, Worst: worst.Index, Limit: (2 + math.Log(side)) / (side * side),
	}, err
}

// check fails on every rank if u is too far from the known solution.
func (r report) check() error {
	if r.MaxError <= r.Limit {
		return nil
	}
	return program.SharedErrorf("the result is wrong: it is %.2e from the known solution at node %d, limit %.2e", r.MaxError, r.Worst, r.Limit)
}

func (r report) String() string {
	return fmt.Sprintf(`mesh        %d triangles, %d nodes
ranks       %d on %s
iterations  %d
max error   %.2e at node %d, limit %.2e
`, r.Triangles, r.Nodes, r.Ranks, r.Device, r.Iterations, r.MaxError, r.Worst, r.Limit)
}
