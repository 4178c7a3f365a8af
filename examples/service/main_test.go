package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/serve"
)

func TestRecommendationsFollowTheHistory(t *testing.T) {
	recommender := testkit.Must(serve.Open(t.Context(), "../../testdata/shop.model", model.Options{Device: "cpu"}, serve.Options{}))(t)
	testkit.CloseLater(t, recommender)
	service := newShop(recommender)
	var reply struct {
		Fallback string
		Items    []model.Scored
	}
	ask := func() {
		response := httptest.NewRecorder()
		service.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/users/ann/recommendations", nil))
		reply.Fallback = ""
		testkit.Check(t, json.Unmarshal(response.Body.Bytes(), &reply))
	}
	if ask(); reply.Fallback != "popular" || len(reply.Items) != 5 {
		t.Fatalf("a new user gets %+v", reply)
	}
	bought := reply.Items[0].Item
	service.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/users/ann/items/"+bought, nil))
	if ask(); reply.Fallback != "" || reply.Items[0].Score == 0 || slices.ContainsFunc(reply.Items, func(s model.Scored) bool { return s.Item == bought }) {
		t.Errorf("after buying %s she gets %+v", bought, reply)
	}
	metrics := httptest.NewRecorder()
	service.ServeHTTP(metrics, httptest.NewRequest(http.MethodGet, "/recommender/metrics", nil))
	if !strings.Contains(metrics.Body.String(), "transducer_batched_requests_total 2") { // the warm-up, and hers
		t.Errorf("the mounted routes do not count the shop's calls:\n%s", metrics.Body)
	}
}
