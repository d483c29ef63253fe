// Plot draws the results of `ferry bench` and of the peers as SVG.
//
//	plot -out DIR FILE...
//
// Each file holds the JSON lines of one machine, and gives the figures for which it has results. A later file's replace an earlier's.
// It is a module of its own, so that the library does not depend on gonum/plot.
package main

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/ferrycomm/ferry/internal/tool/bench/report"
)

func main() {
	out := flag.String("out", "", "the `folder` to write to")
	flag.Parse()
	if *out == "" || flag.NArg() == 0 {
		fmt.Fprintln(os.Stderr, "usage: plot -out DIR FILE...")
		os.Exit(2)
	}
	for _, file := range flag.Args() {
		if err := run(*out, file); err != nil {
			fmt.Fprintln(os.Stderr, "plot:", err)
			os.Exit(1)
		}
	}
}

func run(out, file string) error {
	results, err := report.ReadFiles(file)
	if err != nil {
		return err
	}
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	plotter.DefaultFont = plot.DefaultFont
	for name, f := range figures(report.Best(results)) {
		if len(f.panels) == 0 {
			continue
		}
		path := filepath.Join(out, name+".svg")
		if err := f.save(path); err != nil {
			return err
		}
		fmt.Println("drew", filepath.Base(path))
	}
	return nil
}

// figure is panels in a grid, under a title and a legend.
type figure struct {
	title  string
	panels [][]*plot.Plot
	// height is that of a row of panels.
	height vg.Length
	legend []series
}

const width, lineHeight, margin = 640, 18, 10

func (f figure) save(path string) error {
	head := vg.Length(lineHeight*(1+(len(f.legend)+1)/2) + margin)
	svg := vgsvg.New(width, head+f.height*vg.Length(len(f.panels)))
	page, blank := draw.New(svg), plot.New()
	page.SetColor(blank.BackgroundColor) // for viewers with a dark theme
	page.Fill(page.Path())

	style := blank.Title.TextStyle
	style.XAlign, style.YAlign = draw.XLeft, draw.YCenter
	top := page.Max.Y - margin - lineHeight/4
	page.FillText(style, vg.Point{X: margin, Y: top}, f.title)
	style.Font.Size = 10
	for i, s := range f.legend {
		at := vg.Point{X: vg.Length(2*margin + i%2*width/2), Y: top - vg.Length(lineHeight*(1+i/2))}
		page.DrawGlyph(s.glyph(), at)
		page.FillText(style, at.Add(vg.Point{X: margin}), s.label)
	}

	tiles := draw.Tiles{
		Rows: len(f.panels), Cols: len(f.panels[0]),
		PadX: margin, PadY: margin, PadTop: head, PadBottom: margin, PadLeft: margin, PadRight: 2 * margin,
	}
	for i, row := range plot.Align(f.panels, tiles, page) {
		for j, canvas := range row {
			f.panels[i][j].Draw(canvas)
		}
	}
	var text bytes.Buffer
	if _, err := svg.WriteTo(&text); err != nil {
		return err
	}
	// A viewer without the font that the text was measured in takes one with the same metrics.
	portable := bytes.ReplaceAll(text.Bytes(), []byte("Liberation Sans"), []byte("Liberation Sans,Arial,Helvetica,sans-serif"))
	return os.WriteFile(path, portable, 0o666)
}
