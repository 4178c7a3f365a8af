package main

import (
	"bytes"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/transducer/transducer/cmd/infer/internal/shop"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/train"
)

type demoCommand struct {
	Keep string `placeholder:"FOLDER" help:"Write the log, a catalogue, sample requests and the model to this folder, to try the other commands on. Without it nothing is written."`
	deviceFlag
}

const (
	demoLogFile      = "shop.csv"
	demoProductsFile = "products.csv"
	demoRequestsFile = "requests.jsonl"
	demoModelFile    = "shop.model"
)

func (c *demoCommand) Help() string { return "Example: infer demo --keep shop" }

func (c *demoCommand) Run(ctx context.Context, console *console) error {
	if err := c.prepareFolder(); err != nil {
		return err
	}
	config, err := model.Preset("auto")
	if err != nil {
		return err
	}
	device, err := c.open(console)
	if err != nil {
		return err
	}
	defer func() { _ = device.Close() }()
	options := model.Options{Backend: device, Logger: console.logger()}

	events := shop.Events()
	log, err := dataset.FromEvents(events, dataset.Options{})
	if err != nil {
		return err
	}
	console.notef("generated a shop's log: %d purchases of %d products by %d customers", log.Events(), len(log.Items), len(log.Users))
	split, err := log.Split(dataset.HoldoutAuto)
	if err != nil {
		return err
	}
	trainer, err := train.New(config, split, train.Options{Options: options})
	if err != nil {
		return err
	}
	defer func() { _ = trainer.Close() }()
	if err := fit(ctx, trainer, nil, console); err != nil {
		return err
	}
	snapshot, err := trainer.Snapshot()
	if err != nil {
		return err
	}
	m, err := snapshot.Open(options)
	if err != nil {
		return err
	}
	defer func() { _ = m.Close() }()
	if err := printStoredReport(snapshot.Describe().Provenance.Report, learntSince, false, console); err != nil {
		return err
	}
	if err := showRecommendations(ctx, m, console); err != nil {
		return err
	}
	if c.Keep == "" {
		console.notef("\nNext, on your own log: infer train --out my.model my-log.csv")
		return nil
	}
	return c.keep(ctx, events, snapshot, console)
}

func demoRequest(i int, visit shop.Visit) model.Request {
	request := model.Request{User: fmt.Sprintf("visitor-%d", i+1), Now: visit.Now}
	for _, purchase := range visit.Purchases {
		request.History = append(request.History, model.Event{Item: purchase.Item, Time: purchase.Time})
	}
	return request
}

func showRecommendations(ctx context.Context, m *model.Model, console *console) error {
	var p page
	for i, visit := range shop.Visits() {
		request := demoRequest(i, visit)
		request.Top = 3
		reply, err := m.Recommend(ctx, request)
		if err != nil {
			return err
		}
		var bought []string
		for _, purchase := range visit.Purchases {
			bought = append(bought, purchase.Label)
		}
		p.linef("\nAfter %s:", strings.Join(bought, ", then "))
		for _, item := range reply.Items {
			p.linef("  %.2f  %s", item.Score, item.Label)
		}
	}
	return console.print(&p)
}

func (c *demoCommand) prepareFolder() error {
	if c.Keep == "" {
		return nil
	}
	for _, name := range []string{demoLogFile, demoProductsFile, demoRequestsFile, demoModelFile} {
		if _, err := os.Lstat(filepath.Join(c.Keep, name)); err == nil {
			return fmt.Errorf("--keep: %s: %w", filepath.Join(c.Keep, name), fs.ErrExist)
		}
	}
	return os.MkdirAll(c.Keep, 0o777)
}

func (c *demoCommand) keep(ctx context.Context, events []dataset.Event, snapshot *model.Snapshot, console *console) error {
	rows := [][]string{{"customer", "product", "name", "time"}}
	for _, event := range events {
		rows = append(rows, []string{event.User, event.Item, event.Label, event.Time.Format(time.RFC3339)})
	}
	var log, products, requests bytes.Buffer
	err := errors.Join(csv.NewWriter(&log).WriteAll(rows), csv.NewWriter(&products).WriteAll(shop.Catalogue()))
	for i, visit := range shop.Visits() {
		err = errors.Join(err, jsonEncoder(&requests).Encode(demoRequest(i, visit)))
	}
	if err != nil {
		return err
	}
	requestsPath, modelPath := filepath.Join(c.Keep, demoRequestsFile), filepath.Join(c.Keep, demoModelFile)
	if err := errors.Join(
		os.WriteFile(filepath.Join(c.Keep, demoLogFile), log.Bytes(), 0o666),
		os.WriteFile(filepath.Join(c.Keep, demoProductsFile), products.Bytes(), 0o666),
		os.WriteFile(requestsPath, requests.Bytes(), 0o666),
		snapshot.Save(ctx, modelPath, model.SaveOptions{}),
	); err != nil {
		return err
	}
	console.notef("\nNext: infer recommend --model %s %s", modelPath, requestsPath)
	return nil
}
