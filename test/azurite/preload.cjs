// Loaded into Azurite before it starts.
"use strict";
const http = require("node:http");

// A request can say what time it is, so that messages come due and leases end by a
// test's fake clock. The services read the time once, as they begin to handle a request.
const RealDate = Date;
const emit = http.Server.prototype.emit;
http.Server.prototype.emit = function (event, request, ...rest) {
  const now = event === "request" && Number(request.headers["test-clock"]);
  if (!now) {
    return emit.call(this, event, request, ...rest);
  }
  globalThis.Date = new Proxy(RealDate, {
    construct: (target, args) => new target(...(args.length ? args : [now])),
  });
  try {
    return emit.call(this, event, request, ...rest);
  } finally {
    globalThis.Date = RealDate;
  }
};

// Azurite scans a whole queue or partition to find one message or row, and all
// messages for expired ones, of which the tests have none. That makes a wide
// fan-out take many minutes. Its database uses an index for a query's first field.
const { Collection } = require("lokijs");
const findOne = Collection.prototype.findOne;
Collection.prototype.findOne = function (query) {
  const key = ["messageId", "RowKey"].find((k) => query?.[k]);
  return findOne.call(this, key ? { [key]: query[key], ...query } : query);
};
const disable = (path, method) => (require(`azurite/dist/src/${path}`).default.prototype[method] = async () => {});
disable("queue/persistence/LokiQueueMetadataStore", "clearExpiredMessages");
// Without this list of all that was ever stored, its garbage collector has nothing to stall on.
disable("common/persistence/LokiExtentMetadataStore", "updateExtent");

// Standard input ends with the test, however that ends.
process.stdin.on("end", () => process.exit()).resume();
