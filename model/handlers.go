package model

import (
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/engine"
)

// A handler serves one kind of call for one kind of model.
type handler interface {
	// preprocess makes a request a query. It may answer the request itself, and leave the query without
	// a Mode. It gets a query that is empty but for the Mask of its allow list, and for capacity in Items, Times and the terms.
	preprocess(c *call, request *Request, query *engine.Query, reply *Reply) error
	// postprocess makes the query's result a reply, or returns errSearchAgain.
	postprocess(c *call, request *Request, query *engine.Query, reply *Reply) error
}

type callKind int

const (
	recommendCall callKind = iota
	scoreCall
	embedCall
	similarCall
	rankCall   // evaluation's
	adjustCall // a chain's
	callKinds
)

// handlers is what a model can do: nil stands for a call that it cannot answer.
type handlers [callKinds]handler

func handlersOf(network *arch.Network) handlers {
	if _, embeds := network.Head.(arch.Embedder); embeds {
		return handlers{recommendCall: recommender{}, scoreCall: cosineScorer{}, embedCall: embedder{}, similarCall: similarFinder{}, rankCall: targetRanker{}}
	}
	return handlers{scoreCall: taskScorer{}, adjustCall: adjuster{}}
}

func (h handlers) names() (names []string) {
	for kind, name := range [...]string{recommendCall: "recommend", scoreCall: "score", embedCall: "embed", similarCall: "similar"} {
		if h[kind] != nil {
			names = append(names, name)
		}
	}
	return names
}

func errOnlyScores() error {
	return fieldf("", "the model is a ranker, which only scores candidates: use score, or a retrieval model to recommend and embed")
}
