package main

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"regexp"

	"github.com/alecthomas/kong"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/model"
)

// AfterApply refuses an empty file name. It comes from a variable that is not set, and would pass for a
// flag left out: no token, no allow list, or training from scratch. It also refuses a second model, which would replace the first unseen.
func (*commands) AfterApply(call *kong.Context) error {
	given := map[*kong.Flag]bool{}
	for _, part := range call.Path {
		flag := part.Flag
		if flag != nil && given[flag] && flag.PlaceHolder == "MODEL" && !flag.IsSlice() {
			return fmt.Errorf("--%s is given twice, and takes one model", flag.Name)
		}
		given[flag] = true
		if flag == nil || flag.PlaceHolder != "FILE" && flag.PlaceHolder != "MODEL" && flag.PlaceHolder != "EXPR" || flag.Name == "drop-items" { // there, it clears the list
			continue
		}
		if reflect.Indirect(flag.Target).IsZero() {
			return fmt.Errorf("--%s is empty", flag.Name)
		}
	}
	return nil
}

type deviceFlag struct {
	Device deviceName `default:"auto" predictor:"device" placeholder:"NAME" help:"auto (the default), cpu, cuda or cuda:N. cuda never falls back to the CPU."`
}

type deviceName string

var deviceNames = regexp.MustCompile(`^(auto|cpu|cuda(:\d+)?)$`)

func (name deviceName) Validate() error {
	if !deviceNames.MatchString(string(name)) {
		return fmt.Errorf("%q is not auto, cpu, cuda or cuda:N", string(name))
	}
	return nil
}

func (f deviceFlag) open(console *console) (kernels.Device, error) {
	device, reason, err := model.OpenDevice(string(f.Device))
	if err == nil && f.Device == "auto" {
		console.notef("using %s (%s): %s", device.Info().ID, device.Info().Name, reason)
	}
	return device, err
}

func (f deviceFlag) load(ctx context.Context, path string, console *console) (*model.Model, error) {
	return loadModel(ctx, path, model.Options{Device: string(f.Device), Logger: console.logger()})
}

type seenFlag struct {
	Seen *model.Seen `enum:"drop,keep" placeholder:"drop|keep" help:"Whether items in a user's history may be recommended again. The default is the model's, and drop for an import."`
}

func (f seenFlag) seen() model.Seen { return *cmp.Or(f.Seen, new(model.Seen)) }

type seenWindowFlag struct {
	SeenWindow bool `help:"In the report, let --seen drop leave out only the items of the newest --max-len events, as the HSTU paper does. By default it leaves out all, as recommend does."`
}
