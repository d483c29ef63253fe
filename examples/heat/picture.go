package main

import (
	"context"
	"errors"
	"image"
	"image/color"
	"image/png"
	"math"
	"os"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/examples/internal/program"
	"github.com/ferrycomm/ferry/op"
)

// writeSlice has rank 0 draw the plane x = 0 of u: a pixel for each point, with y
// downwards and z to the right. It is collective.
func writeSlice(ctx context.Context, s *solver, path string) error {
	plane, err := gatherSlice(ctx, s)
	if err != nil {
		return err
	}
	if s.c.Rank() == 0 {
		err = writePNG(path, plane, s.layout.Shape[2])
	}
	return program.Agree(ctx, s.c, err)
}

// gatherSlice returns the plane x = 0 of u on rank 0, and nothing elsewhere. It is collective.
func gatherSlice(ctx context.Context, s *solver) (plane []float64, err error) {
	var pairs []distributor.BoxPair
	if b := s.layout.Block(s.c.Rank()); b.Start[0] == 0 && b.Extent[0] > 0 {
		extent := []int{1, b.Extent[1], b.Extent[2]}
		pairs = append(pairs, distributor.BoxPair{
			Rank: 0,
			Src:  distributor.Box{Start: []int{0, 0, 0}, Extent: extent},
			Dst:  distributor.Box{Start: b.Start, Extent: extent},
		})
	}
	planes, ny, nz := 0, s.layout.Shape[1], s.layout.Shape[2]
	if s.c.Rank() == 0 {
		planes = 1
	}
	plane = make([]float64, planes*ny*nz)
	dst, err := buffers.Of(plane, planes, ny, nz)
	if err != nil {
		return nil, err
	}

	plan, err := distributor.FromBoxes(ctx, s.c, dst.Shape(), s.u.own.Shape(), pairs)
	if err != nil {
		return nil, program.FromConstructor(err)
	}
	defer func() { err = errors.Join(err, plan.Close()) }()
	return plane, distributor.Do(ctx, plan, dst, s.u.own, op.Replace)
}

func writePNG(path string, values []float64, width int) error {
	picture := image.NewRGBA(image.Rect(0, 0, width, len(values)/width))
	for i, u := range values {
		picture.SetRGBA(i%width, i/width, shade(u))
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(png.Encode(file, picture), file.Close())
}

// shade goes from blue at -1 through white to red at 1, so the picture fades as the mode decays.
func shade(u float64) color.RGBA {
	pale := uint8(math.Round(255 * (1 - min(math.Abs(u), 1))))
	if u < 0 {
		return color.RGBA{R: pale, G: pale, B: 255, A: 255}
	}
	return color.RGBA{R: 255, G: pale, B: pale, A: 255}
}
