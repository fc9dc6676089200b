// Loaded into Azurite before it starts.
"use strict";
const http = require("node:http");

// A request can say what time it is, so that messages come due by a test's fake
// clock. The queue service reads the time once, as it begins to handle a request.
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

// Standard input ends with the test, however that ends.
process.stdin.on("end", () => process.exit()).resume();
