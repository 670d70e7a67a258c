// No queue at all: the mails are in memory, and go straight to the mailer.
exports.storesNothing = true;
exports.add = async () => {};
exports.count = async () => 0;

exports.drain = async ({ concurrency }, handle, payloads) => {
  const unsent = payloads.values();
  const lane = async () => {
    for (const data of unsent) await handle(data);
  };
  await Promise.all(Array.from({ length: concurrency }, lane));
};
