package main

import (
	"fmt"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/ferrycomm/ferry/internal/tool/bench/report"
)

// solver is one way to run CG. Of the modes that start with mode, the fastest counts.
type solver struct{ label, peer, mode string }

var (
	inAGraph   = solver{"Ferry, in a graph", report.Ferry, "graph"}
	hostDriven = solver{"Ferry, driven by the host", report.Ferry, "host"}
	byHand     = solver{"CUDA by hand, in a graph", "cuda", "graph"}
	petsc      = solver{"PETSc", "petsc", ""}
)

// iteration has a panel for each way of sharing the GPU, with the time of an iteration of CG.
func (d device) iteration() figure {
	f := figure{height: 78}
	for _, panel := range []struct {
		title     string
		ranks     int
		processes bool
		solvers   []solver
	}{
		{"One process", 1, true, []solver{inAGraph, hostDriven, petsc}},
		{"Two ranks in one process", 2, false, []solver{inAGraph, hostDriven, byHand}},
		{"Two processes, which take turns on the GPU", 2, true, []solver{inAGraph, hostDriven, petsc}},
	} {
		var bars []dot
		for _, s := range panel.solvers {
			var times []float64
			for _, r := range d.all {
				if r.Peer == s.peer && r.Suite == "task" && r.Case == "cg" && strings.HasPrefix(r.Mode, s.mode) && r.Device == "cuda" &&
					r.Ranks == panel.ranks && (r.Launch == report.Processes) == panel.processes && !r.Flags {
					times = append(times, r.Median)
				}
			}
			if times != nil {
				bars = append(bars, dot{s.label, slices.Min(times)})
			}
		}
		if len(bars) > 1 {
			f.title = d.title("Microseconds for an iteration of CG on a 48 x 48 x 48 Poisson problem")
			f.panels = append(f.panels, []*plot.Plot{barPanel(panel.title, bars)})
		}
	}
	return f
}

// barPanel draws a bar for each time, with Ferry's in colour.
func barPanel(title string, bars []dot) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.Title.TextStyle.Font.Size, p.Y.Tick.Label.Font.Size = title, 10, 9
	style := p.Y.Tick.Label
	style.XAlign, style.YAlign = draw.XLeft, draw.YCenter
	var names plot.ConstantTicks
	for i, bar := range bars {
		end := plotter.XY{X: bar.value, Y: float64(len(bars) - i)}
		line := draw.LineStyle{Color: styles[1].Color, Width: 10}
		if strings.HasPrefix(bar.label, "Ferry") {
			line.Color = styles[0].Color
		}
		names = append(names, plot.Tick{Value: end.Y, Label: bar.label})
		p.Add(&plotter.Line{XYs: plotter.XYs{{Y: end.Y}, end}, LineStyle: line}, &plotter.Labels{
			XYs: plotter.XYs{end}, Labels: []string{fmt.Sprintf("%.0f", bar.value)}, TextStyle: []draw.TextStyle{style}, Offset: vg.Point{X: 6},
		})
	}
	p.HideX()
	p.X.Max, p.Y.Min, p.Y.Max = 1.08*p.X.Max, 0.5, float64(len(bars))+0.5
	p.Y.Tick.Length, p.Y.Tick.Width, p.Y.Width, p.Y.Tick.Marker = margin, 0, 0, names
	return p
}
