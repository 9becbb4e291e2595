// A payment as a saga. The debit commits with a row in an outbox, which is delivered until it has an outcome.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import mysql from "mysql2/promise";
import pg from "pg";

const ledger = new pg.Pool({ connectionString: process.env.INDOUBT_STORE_LEDGER_URL });
const wallets = mysql.createPool(process.env.INDOUBT_STORE_WALLETS_URL);
const log = (error) => console.error(error.message);
ledger.on("error", log).on("connect", (client) => client.on("error", log));

await ledger.query(`CREATE TABLE IF NOT EXISTS outbox
  (id text PRIMARY KEY, params jsonb NOT NULL, outcome text, at timestamptz NOT NULL DEFAULT now())`);
await wallets.query("CREATE TABLE IF NOT EXISTS inbox (id varchar(64) PRIMARY KEY, outcome varchar(16))");

async function transaction(connecting, work) {
  const db = await connecting;
  try {
    await db.query("BEGIN");
    const result = await work(db);
    await db.query("COMMIT");
    return result;
  } catch (error) {
    await db.query("ROLLBACK").catch(log);
    throw error;
  } finally {
    db.release();
  }
}

// Returns the outcome, if the payment has one already.
const debit = (id, params) => transaction(ledger.connect(), async (db) => {
  const added = await db.query("INSERT INTO outbox (id, params) VALUES ($1, $2) ON CONFLICT DO NOTHING", [id, params]);
  if (!added.rowCount) return (await db.query("SELECT outcome FROM outbox WHERE id = $1", [id])).rows[0].outcome;
  const taken = await db.query(
    "UPDATE account SET balance = balance - $1 WHERE id = $2 AND balance >= $1", [params.amount, params.account]);
  if (taken.rowCount) await db.query("INSERT INTO debit VALUES ($1, $2)", [id, params.amount]);
  else await db.query("UPDATE outbox SET outcome = 'rejected' WHERE id = $1", [id]);
  return taken.rowCount ? null : "rejected";
});

const credit = (id, params) => transaction(wallets.getConnection(), async (db) => {
  const [added] = await db.execute("INSERT IGNORE INTO inbox (id) VALUES (?)", [id]);
  if (!added.affectedRows) return (await db.execute("SELECT outcome FROM inbox WHERE id = ?", [id]))[0][0].outcome;
  const [given] = await db.execute(
    "UPDATE wallet SET balance = balance + ? WHERE id = ? AND NOT frozen", [params.amount, params.wallet]);
  if (given.affectedRows) await db.execute("INSERT INTO credit VALUES (?, ?)", [id, params.amount]);
  const outcome = given.affectedRows ? "committed" : "rejected";
  await db.execute("UPDATE inbox SET outcome = ? WHERE id = ?", [outcome, id]);
  return outcome;
});

const finish = (id, params, outcome) => transaction(ledger.connect(), async (db) => {
  const ended = await db.query("UPDATE outbox SET outcome = $1 WHERE id = $2 AND outcome IS NULL", [outcome, id]);
  if (ended.rowCount && outcome === "rejected") {
    await db.query("UPDATE account SET balance = balance + $1 WHERE id = $2", [params.amount, params.account]);
    await db.query("DELETE FROM debit WHERE payment = $1", [id]);
  }
  return outcome;
});

const deliver = async (id, params) => finish(id, params, await credit(id, params));

createServer(async (request, response) => {
  if (request.url === "/health") return response.end();
  try {
    const { id, params } = await json(request);
    response.end(JSON.stringify({ outcome: (await debit(id, params)) ?? (await deliver(id, params)) }));
  } catch (error) {
    response.end(JSON.stringify({ outcome: "unknown", reason: error.message }));
  }
}).listen(process.env.INDOUBT_PORT, "127.0.0.1");

// The relay: it delivers what a request left unfinished.
for (;; await sleep(500)) {
  const due = "SELECT id, params FROM outbox WHERE outcome IS NULL AND at < now() - interval '500 ms'";
  await ledger.query(due).then(({ rows }) => Promise.all(rows.map((row) => deliver(row.id, row.params)))).catch(log);
}
