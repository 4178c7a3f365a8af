package main

import (
	"context"

	"github.com/transducer/transducer/model"
)

type rankerFlag struct {
	Ranker string `placeholder:"MODEL" help:"A ranker that was trained with --retriever. It reorders the model's best items."`
}

// loadRanker opens the ranker on a retriever's device. It gives nil without the flag.
func (f rankerFlag) loadRanker(ctx context.Context, retriever *model.Model, console *console) (*model.Model, error) {
	if f.Ranker == "" {
		return nil, nil
	}
	return loadModel(ctx, f.Ranker, model.Options{Beside: retriever, Logger: console.logger()})
}

func closeIfOpen(m *model.Model) {
	if m != nil {
		_ = m.Close()
	}
}
