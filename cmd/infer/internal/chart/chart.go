// Package chart draws how a training run went.
package chart

import (
	"bytes"
	"fmt"
	"image/color"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/transducer/transducer/model/train"
)

const (
	width, panelHeight = 9 * vg.Inch, 4 * vg.Inch
	margin             = vg.Inch / 6
	// maxPoints bounds the curve of the steps' losses, which are averaged to fit.
	maxPoints = 2000
)

// Format returns the kind of picture that a file's name asks for.
func Format(path string) (string, error) {
	format := strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))
	if !slices.Contains([]string{"png", "svg", "pdf"}, format) {
		return "", fmt.Errorf("%q does not end in .png, .svg or .pdf", path)
	}
	return format, nil
}

// Write draws the loss and, below it, any validation metrics.
func Write(path string, curves train.Curves) error {
	format, err := Format(path)
	if err != nil {
		return err
	}
	loss, err := lossPanel(curves)
	if err != nil {
		return err
	}
	panels := [][]*plot.Plot{{loss}}
	if len(curves.Epochs) > 0 && curves.Epochs[0].Validation != nil {
		validation, err := validationPanel(curves.Epochs)
		if err != nil {
			return err
		}
		panels = append(panels, []*plot.Plot{validation})
	}
	canvas, err := draw.NewFormattedCanvas(width, panelHeight*vg.Length(len(panels)), format)
	if err != nil {
		return err
	}
	tiles := draw.Tiles{Rows: len(panels), Cols: 1, PadTop: margin, PadBottom: margin, PadLeft: margin, PadRight: margin, PadY: margin}
	for row, tile := range plot.Align(panels, tiles, draw.New(canvas)) {
		panels[row][0].Draw(tile[0])
	}
	var picture bytes.Buffer
	if _, err := canvas.WriteTo(&picture); err != nil {
		return err
	}
	return os.WriteFile(path, picture.Bytes(), 0o666)
}

func lossPanel(curves train.Curves) (*plot.Plot, error) {
	var steps plotter.XYs
	done := 0
	for losses := range slices.Chunk(curves.Losses, 1+len(curves.Losses)/maxPoints) {
		var sum float64
		for _, loss := range losses {
			sum += float64(loss)
		}
		done += len(losses)
		steps = append(steps, plotter.XY{X: float64(done), Y: sum / float64(len(losses))})
	}
	line, err := plotter.NewLine(steps)
	if err != nil {
		return nil, err
	}
	line.Color = color.Gray{Y: 160}
	panel := newPanel("Training loss", "step")
	panel.Add(line)
	panel.Legend.Add("step", line)
	panel.Legend.Top = true

	means := map[string]plotter.XYs{}
	for _, epoch := range curves.Epochs {
		name := "mean of the epoch"
		if epoch.Refit {
			name += ", in the refit"
		}
		means[name] = append(means[name], plotter.XY{X: float64(epoch.Step), Y: float64(epoch.EpochLoss)})
	}
	return panel, addCurves(panel, means)
}

func validationPanel(epochs []train.Progress) (*plot.Plot, error) {
	metrics := map[string]plotter.XYs{}
	for _, epoch := range epochs {
		for name, value := range epoch.Validation {
			metrics[name] = append(metrics[name], plotter.XY{X: float64(epoch.Epoch), Y: value})
		}
	}
	panel := newPanel("Validation", "epoch")
	return panel, addCurves(panel, metrics)
}

func newPanel(title, unit string) *plot.Plot {
	panel := plot.New()
	panel.Title.Text, panel.X.Label.Text = title, unit
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = color.Gray{Y: 230}, color.Gray{Y: 230}
	panel.Add(grid)
	return panel
}

func addCurves(panel *plot.Plot, curves map[string]plotter.XYs) error {
	var namesAndPoints []any
	for _, name := range slices.Sorted(maps.Keys(curves)) {
		namesAndPoints = append(namesAndPoints, name, curves[name])
	}
	return plotutil.AddLinePoints(panel, namesAndPoints...)
}
