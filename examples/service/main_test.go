package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model"
)

func TestRecommendationsFollowTheHistory(t *testing.T) {
	m := testkit.Must(model.Load("../../testdata/shop.model", model.Options{Device: "cpu"}))(t)
	testkit.CloseLater(t, m)
	service := newShop(m)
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
}
