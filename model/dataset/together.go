package dataset

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/transducer/transducer/internal/spill"
)

// ReadTogether is [Read] for processes that all call it at once. Of those on one Linux machine that ask for the same log, one
// reads it, and all share its events' memory or files. gather returns every process's message, in the same order to all.
func ReadTogether(ctx context.Context, paths []string, options Options, gather func(own []byte) ([][]byte, error)) (*Log, error) {
	r, err := newReader(options)
	if err != nil {
		return nil, err
	}
	own := wish{Process: rand.Text()}
	own.Log = cmp.Or(sharingKey(paths, options), own.Process)
	wishes, err := gatherAs(own, gather)
	if err != nil {
		return nil, err
	}
	isAlike := func(other wish) bool { return other.Log == own.Log }
	first := slices.IndexFunc(wishes, isAlike)
	if first < 0 {
		return nil, errors.New("the gathered messages lack this process's own")
	}
	var log *Log
	var about *spill.Space
	var offered offer
	if wishes[first] == own {
		r.shared = slices.ContainsFunc(wishes[first+1:], isAlike)
		if log, err = r.read(ctx, paths); err == nil && r.shared {
			about, offered, err = log.offer()
		}
		if err != nil {
			offered.Error = err.Error()
		}
	}
	offers, gatherErr := gatherAs(offered, gather)
	if gatherErr == nil {
		if wishes[first] != own {
			log, err = offers[first].take(options)
		}
		_, gatherErr = gather(nil) // until which an offer stands
	}
	about.Close()
	if err = cmp.Or(err, gatherErr); err != nil {
		log.Close()
		return nil, err
	} else if log == nil {
		return r.read(ctx, paths)
	}
	return log, nil
}

// wish is the log that a process asks for.
type wish struct{ Process, Log string }

// sharingKey is empty if the log may differ from process to process, as a pipe does.
func sharingKey(paths []string, options Options) string {
	machine := spill.Machine()
	folder, err := os.Getwd()
	if machine == "" || err != nil {
		return ""
	}
	key, mounts := sha256.New(), options.Mounts
	options.Mounts = nil
	_, _ = fmt.Fprintf(key, "%q %q %#v", machine, folder, options)
	for _, path := range paths {
		info, err := stat(mounts, path)
		if err != nil || !info.IsDir() && !info.Mode().IsRegular() {
			return ""
		}
		_, _ = fmt.Fprintf(key, "%q %d %d", path, info.Size(), info.ModTime().UnixNano())
	}
	return fmt.Sprintf("%x", key.Sum(nil))
}

func gatherAs[T any](own T, gather func([]byte) ([][]byte, error)) ([]T, error) {
	message, err := json.Marshal(own)
	if err != nil {
		return nil, err
	}
	messages, err := gather(message)
	all := make([]T, len(messages))
	for i, message := range messages {
		err = cmp.Or(err, json.Unmarshal(message, &all[i]))
	}
	return all, err
}

// offer has the addresses of a log's events and of its description, or else why it could not be read.
type offer struct {
	Events, About string
	AboutBytes    int
	Error         string
}

// description is all of a log but its events.
type description struct {
	Log     Log
	Offsets []int
}

// offer returns the space of the description too.
func (l *Log) offer() (*spill.Space, offer, error) {
	var text bytes.Buffer
	about := description{*l, l.offsets}
	about.Log.Options.Mounts = nil
	if err := gob.NewEncoder(&text).Encode(about); err != nil {
		return nil, offer{}, err
	}
	space, err := spill.InSharedMemory(text.Len())
	if err != nil {
		return nil, offer{}, err
	}
	_, err = spill.Keep(space, text.Bytes())
	return space, offer{Events: l.space.Address(), About: space.Address(), AboutBytes: text.Len()}, err
}

// take returns nil if the system does not let this process look into the other.
func (o offer) take(options Options) (*Log, error) {
	if o.Error != "" {
		return nil, errors.New(o.Error)
	}
	described, err := spill.Open(o.About)
	if err != nil {
		return nil, nil
	}
	defer described.Close()
	space, err := spill.Open(o.Events)
	if err != nil {
		return nil, nil
	}
	var about description
	text, err := spill.Make[byte](described, o.AboutBytes)
	if err = cmp.Or(err, gob.NewDecoder(bytes.NewReader(text.Values)).Decode(&about)); err != nil {
		space.Close()
		return nil, err
	}
	log := &about.Log
	log.offsets, log.space, log.Options.Mounts, log.memory = about.Offsets, space, options.Mounts, options.MemoryLimit()
	log.zone, _ = time.LoadLocation(options.Timezone) // the options are valid
	_, err = log.makeColumns()
	return log, err
}
