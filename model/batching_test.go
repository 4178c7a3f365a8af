package model_test

import (
	"errors"
	"sync"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/train"
)

func jaggedRequests(count, maxLen int) []model.Request {
	requests := make([]model.Request, count)
	for i := range requests {
		requests[i] = model.Request{History: randomHistory(uint64(i), 1+i*7919%maxLen), Top: 1 + i%23}
	}
	return requests
}

func TestAUserScoresTheSameBesideALongerOne(t *testing.T) {
	onEveryDevice(t, func(t *testing.T, m subject) {
		short, long := model.Request{History: randomHistory(1, 5)}, model.Request{History: randomHistory(2, 200)}
		replies := testkit.Must(m.RecommendBatch(t.Context(), []model.Request{short, long, short}))(t)
		m.same(replies[0], m.ask(short))
		m.same(replies[1], m.ask(long))
		m.same(replies[2], m.ask(short))
	})
}

func TestABatchOfSeveralChunks(t *testing.T) {
	onEveryDevice(t, func(t *testing.T, m subject) {
		requests := jaggedRequests(int(kerneltest.Bound(m.device, 200, 1500)), 200)
		replies := testkit.Must(m.RecommendBatch(t.Context(), requests))(t)
		for i := 0; i < len(requests); i += 7 {
			m.same(replies[i], m.ask(requests[i]))
		}
		if replies := testkit.Must(m.RecommendBatch(t.Context(), nil))(t); len(replies) != 0 {
			t.Errorf("no request gives %v", replies)
		}
	})
}

func TestSixtyFourGoroutines(t *testing.T) {
	onEveryDevice(t, func(t *testing.T, m subject) {
		requests := jaggedRequests(64, 40)
		replies, errs := make([][3]model.Reply, len(requests)), make([]error, len(requests))
		var callers sync.WaitGroup
		for i, request := range requests {
			callers.Go(func() {
				for round := 0; round < 3 && errs[i] == nil; round++ {
					replies[i][round], errs[i] = m.Recommend(t.Context(), request)
				}
			})
		}
		callers.Wait()
		testkit.Check(t, errors.Join(errs...))
		for i, request := range requests {
			serial := m.ask(request)
			for _, reply := range replies[i] {
				m.same(reply, serial)
			}
		}
	})
}

func TestShortRequestAfterLongOverNaN(t *testing.T) {
	snapshot := trained(t, smallConfig(t), true)
	forced, _, err := snapshot.Convert(model.ConvertOptions{DType: "fp8", ForceFP8: true})
	testkit.Check(t, err)
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		for _, snapshot := range []*model.Snapshot{snapshot, forced} {
			spy := &kerneltest.Spy{Device: device, ClaimFP8: true}
			m, short := subject{open(t, snapshot, spy), t, device}, model.Request{History: randomHistory(1, 3)}
			spy.Buffers = nil
			want := m.ask(short)
			m.ask(model.Request{History: randomHistory(2, 200)})
			testkit.Check(t, spy.PoisonArena())
			spy.Buffers, spy.Writes, spy.Reads = nil, 0, 0
			m.same(m.ask(short), want)
			if len(spy.Buffers) != 0 || spy.Writes != 1 || spy.Reads != 1 {
				t.Errorf("a steady request made %d allocations, %d writes and %d reads", len(spy.Buffers), spy.Writes, spy.Reads)
			}
		}
	})
}

func TestManyUsersAndItemsTakeBoundedMemory(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		// The CPU gets a smaller catalogue, for time's sake. Its matrix of scores would still be 512 MiB.
		const users, bound = 4096, 256 << 20
		items := make([]string, int(kerneltest.Bound(device, 1<<15, 1_000_000)))
		for i := range items {
			items[i] = itemID(i)
		}
		config := smallConfig(t)
		config.Dim, config.Blocks = 8, 1
		trainer := testkit.Must(train.NewForItems(config, items, train.Options{Options: model.Options{Device: "cpu"}}))(t)
		testkit.CloseLater(t, trainer)
		m := subject{open(t, testkit.Must(trainer.Snapshot())(t), device), t, device}

		requests, before := jaggedRequests(users, 3), device.Allocated()
		replies := testkit.Must(m.RecommendBatch(t.Context(), requests))(t)
		if grown := device.Allocated() - before; grown > bound {
			t.Errorf("the batch took %d MiB", grown>>20)
		}
		m.same(replies[users-1], m.ask(requests[users-1]))
	})
}

func TestOutOfMemoryIsAnError(t *testing.T) {
	snapshot := trained(t, smallConfig(t), true)
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		before := device.Allocated()
		spy := &kerneltest.Spy{Device: device, Limit: before + 20_000}
		_, loadErr := snapshot.Open(model.Options{Backend: spy})
		spy.Limit = 0
		m := subject{open(t, snapshot, spy), t, device}
		spy.Limit = device.Allocated() + 1<<18
		_, batchErr := m.RecommendBatch(t.Context(), jaggedRequests(64, 200))
		for _, err := range []error{loadErr, batchErr} {
			if _, found := errors.AsType[*kernels.OutOfMemoryError](err); !found {
				t.Errorf("got %v", err)
			}
		}
		spy.Limit = 0
		m.ask(model.Request{History: randomHistory(1, 3)})
	})
}
