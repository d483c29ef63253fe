package main

import (
	"fmt"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"

	"github.com/ferrycomm/ferry/internal/tool/bench/report"
)

// series is some of Ferry's exchanges, against a peer.
type series struct {
	label                        string
	launch, forced, suffix, mode string
	peer                         string
	style                        int
}

var (
	hostSeries = []series{
		{"processes, against PetscSF", report.Processes, "", "", "bound", "petscsf", 0},
		{"processes, against Tpetra", report.Processes, "", "", "bound", "tpetra", 1},
		{"processes, against MPI by hand", report.Processes, "", "", "bound", "mpi", 2},
		{"goroutines, against PetscSF", report.Goroutines, "", "", "bound", "petscsf", 3},
	}
	gpuSeries = []series{
		{"bound", report.Processes, "", "", "bound", "petscsf", 0},
		{"bound, with a kernel between exchanges", report.Processes, "", "-compute", "bound", "petscsf", 1},
		{"unbound", report.Processes, "", "", "unbound", "petscsf", 2},
		{"bound, with the aware route forced", report.Processes, "aware", "", "bound", "petscsf", 3},
	}
	patternNames = map[string]string{"ring": "Ring", "random": "Random edges", "cube": "3-D halo"}
)

// figures returns each figure by its name. One that has no results has no panels.
func figures(all []report.Result) map[string]figure {
	host, gpu := onDevice(all, "cpu"), onDevice(all, "cuda")
	return map[string]figure{
		"host-exchange": host.exchanges("Bound exchanges: Ferry's speed over a peer's", hostSeries, []int{2}, "ring", "random", "cube"),
		"gpu-exchange":  gpu.exchanges("Exchanges between processes: Ferry's speed over PetscSF's", gpuSeries, []int{2, 4}, "ring", "cube"),
		"gpu-iteration": gpu.iteration(),
		"host-others":   host.others(),
		"gpu-others":    gpu.others(),
		"host-copies":   host.copies(),
		"gpu-copies":    gpu.copies(),
	}
}

// device is Ferry's results on one kind of device, beside everybody's.
type device struct{ mine, all []report.Result }

func onDevice(all []report.Result, kind string) device {
	other := func(r report.Result) bool { return r.Peer != report.Ferry || r.Device != kind }
	return device{slices.DeleteFunc(slices.Clone(all), other), all}
}

func (d device) title(text string) string { return text + " (" + d.mine[0].Hardware + ")" }

// exchanges has a row for each number of ranks, and a column for each pattern.
func (d device) exchanges(title string, legend []series, ranks []int, patterns ...string) figure {
	f := figure{height: 230, legend: legend}
	for _, n := range ranks {
		var row []*plot.Plot
		measured := false
		for _, pattern := range patterns {
			lines := make([]plotter.XYs, len(legend))
			for i, s := range legend {
				lines[i] = d.ratios(s, pattern, n)
				measured = measured || lines[i] != nil
			}
			row = append(row, linePanel(fmt.Sprintf("%s, %d ranks", patternNames[pattern], n), legend, lines))
		}
		if measured {
			f.title, f.panels = d.title(title), append(f.panels, row)
		}
	}
	shareY(slices.Concat(f.panels...))
	return f
}

// ratios returns Ferry's speed over the peer's, by payload.
func (d device) ratios(s series, pattern string, ranks int) (points plotter.XYs) {
	for _, r := range d.mine {
		if r.Suite == "setup" || r.Case != pattern+s.suffix || r.Mode != s.mode || r.Ranks != ranks || r.Launch != s.launch || r.Forced != s.forced {
			continue
		}
		if rival, ok := report.Rival(d.all, r, s.peer, ""); ok {
			points = append(points, plotter.XY{X: float64(r.Bytes), Y: rival.Median / r.Median})
		}
	}
	slices.SortFunc(points, func(a, b plotter.XY) int { return int(a.X - b.X) })
	return points
}

// others sets what is not an exchange against each peer that did it too.
func (d device) others() figure {
	peers := [][2]string{{"petscsf", "PetscSF"}, {"tpetra", "Tpetra"}, {"fftw", "FFTW"}, {"mpi", "MPI by hand"}, {"pytorch", "PyTorch"}, {"cub", "CUB"}}
	var dots []dot
	for _, r := range d.mine {
		if r.Suite == "exchange" || r.Suite == "halo" || r.Forced != "" || r.Launch == report.Goroutines && r.Ranks > 1 ||
			r.Mode == "slices" || r.Mode == "unbound" {
			continue
		}
		mode := ""
		if r.Suite == "progress" { // its modes are different work
			mode = r.Mode
		}
		for _, peer := range peers {
			if rival, ok := report.Rival(d.all, r, peer[0], mode); ok {
				dots = append(dots, dot{r.Name() + ", against " + peer[1], rival.Median / r.Median})
			}
		}
	}
	return d.dotFigure("Ferry's speed over a peer's", dots, true)
}

// copies has the local copies, as shares of a plain one.
func (d device) copies() figure {
	var dots []dot
	for _, r := range d.mine {
		if r.Mode == "local" && r.Copy > 0 {
			dots = append(dots, dot{strings.Replace(r.Name(), "/local/", ", ", 1), r.Share()})
		}
	}
	return d.dotFigure("Speed as a percentage of a plain copy's", dots, false)
}

func (d device) dotFigure(title string, dots []dot, ratios bool) figure {
	if dots == nil {
		return figure{}
	}
	return figure{title: d.title(title), panels: [][]*plot.Plot{{dotPanel(dots, ratios)}}, height: dotHeight(len(dots))}
}
