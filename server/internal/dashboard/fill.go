package dashboard

// maxReadsPerPage bounds the reads that fill one page, since a store may have many rows that a page does not show.
const maxReadsPerPage = 20

// fillPage reads until it has size rows, or has made maxReads reads. It returns the token of the rows after those. One
// read is not enough, because Azure may answer with few rows or with none before the end of a listing.
func fillPage[Row any](
	token string, size, maxReads int, read func(token string, wanted int) (rows []Row, next string, _ error),
) (page []Row, next string, _ error) {
	for range maxReads {
		rows, next, err := read(token, size-len(page))
		if err != nil {
			return nil, "", err
		}
		page = append(page, rows...)
		token = next
		if token == "" || len(page) >= size {
			break
		}
	}
	return page, token, nil
}
