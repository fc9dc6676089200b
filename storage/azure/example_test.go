package azure_test

import (
	"context"
	"log"

	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/taskhub-go/durable/storage/azure"
	"github.com/taskhub-go/durable/taskhub"
)

// The identity needs the account's three roles of Data Contributor: for blobs, queues and tables.
func ExampleAccountURL() {
	credential, err := azidentity.NewDefaultAzureCredential(nil)
	if err != nil {
		log.Panic(err)
	}
	account := azure.AccountURL("https://NAME.blob.core.windows.net", credential)
	hub, err := taskhub.Open(context.Background(), account, nil)
	if err != nil {
		log.Panic(err)
	}
	defer hub.Close()
}
