package registry_test

import (
	"fmt"
	"log"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/registry"
)

func ExampleNew() {
	file, err := config.Parse("inorder.yaml", []byte(`
registry: {url: "https://schemas.example.com", username: orders, password: secret}
machines:
  - {name: order, format: registry, initial: new, transitions: [{event: create, from: new, to: created}]}`))
	if err != nil {
		log.Fatal(err)
	}
	schemas, err := registry.New(file.Registry)
	if err != nil {
		log.Fatal(err)
	}
	cfg := consumer.Config{Machines: file.Machines, Registry: schemas} // and a Source and a Store
	fmt.Println(cfg.Registry)
	// Output: registry at https://schemas.example.com
}
