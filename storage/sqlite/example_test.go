package sqlite_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/taskhub"
)

func ExampleFile() {
	folder, err := os.MkdirTemp("", "shop")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(folder)

	file := sqlite.File(filepath.Join(folder, "shop.db"))
	hub, err := taskhub.Open(context.Background(), file, &taskhub.Options{Name: "orders"})
	if err != nil {
		log.Panic(err)
	}
	defer hub.Close()
	fmt.Println(hub.Name())
	// Output: orders
}
