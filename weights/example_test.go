package weights_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/transducer/transducer/weights"
)

// This stores a matrix as bf16, and reads it back.
func Example() {
	folder, err := os.MkdirTemp("", "weights")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(folder) }()
	path := filepath.Join(folder, "table.safetensors")

	file := &weights.File{Metadata: map[string]string{"trained": "2024-01-31"}}
	if _, err := file.Put("table", weights.BF16, []float32{1, 0.5, -2, 3.14159}, 2, 2); err != nil {
		log.Fatal(err)
	}
	if _, err := weights.Write(context.Background(), path, file, weights.Options{}); err != nil {
		log.Fatal(err)
	}

	loaded, err := weights.Read(path)
	if err != nil {
		log.Fatal(err)
	}
	values, err := loaded.Float32("table", 2, 2)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(loaded.Metadata["trained"], values)
	// Output: 2024-01-31 [1 0.5 -2 3.140625]
}

// A file need not be on disk, and one changed bit is enough for it to be refused.
func ExampleReadFrom() {
	data, err := os.ReadFile("testdata/version1.safetensors")
	if err != nil {
		log.Fatal(err)
	}
	_, err = weights.ReadFrom(bytes.NewReader(data), int64(len(data)))
	fmt.Println("as written:", err)

	data[len(data)-1] ^= 1
	_, err = weights.ReadFrom(bytes.NewReader(data), int64(len(data)))
	fmt.Println("damaged:", errors.Is(err, weights.ErrDamaged))
	// Output:
	// as written: <nil>
	// damaged: true
}

func ExampleReadCheckpoint() {
	checkpoint, err := weights.ReadCheckpoint("testdata/torch.pt")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("epoch", checkpoint.Metadata["epoch"], "at the rate", checkpoint.Metadata["groups/0/rate"])
	// Output: epoch 5 at the rate 0.001
}
