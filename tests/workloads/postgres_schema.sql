CREATE EXTENSION citext;
CREATE SCHEMA audit;
CREATE TYPE mood AS ENUM ('ok', 'so;so');
CREATE DOMAIN cents AS bigint CHECK (VALUE >= 0);
CREATE SEQUENCE ticket START 100;
CREATE TABLE account (
    id serial PRIMARY KEY,
    name citext UNIQUE,
    balance cents NOT NULL,
    doubled bigint GENERATED ALWAYS AS (balance * 2) STORED,
    state mood DEFAULT 'so;so',
    photo bytea,
    "größe; :x" jsonb
);
CREATE TABLE audit.entry (
    id bigint GENERATED ALWAYS AS IDENTITY,
    account int REFERENCES account DEFERRABLE,
    ticket bigint DEFAULT nextval('ticket')
) PARTITION BY HASH (id);
CREATE TABLE audit.entry_0 PARTITION OF audit.entry FOR VALUES WITH (MODULUS 1, REMAINDER 0);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $body$
BEGIN
    -- it's a comment; with a semicolon
    INSERT INTO audit.entry (account) VALUES (NEW.id);
    RETURN NEW;
END
$body$;
CREATE FUNCTION fee(amount int) RETURNS int LANGUAGE sql
BEGIN ATOMIC
    SELECT CASE WHEN amount > 10 THEN 2 ELSE 1 END;
END;
CREATE TRIGGER noted AFTER UPDATE ON account FOR EACH ROW EXECUTE FUNCTION note();
CREATE TABLE bin (id int);
CREATE RULE keep AS ON DELETE TO bin DO INSTEAD (INSERT INTO bin VALUES (1); INSERT INTO bin VALUES (2));
CREATE VIEW rich AS SELECT a.id FROM account AS a WHERE a.balance > 50;
CREATE POLICY everyone ON account USING (true);
COMMENT ON TABLE account IS 'DROP DATABASE x; isn''t run';
INSERT INTO account (name, balance, photo, "größe; :x") VALUES
    (E'O''Neil\t\\ 日本 🙂\n\\.\nDROP DATABASE x;', 100, '\x00ff27', '{"a": ":b"}'),
    (NULL, 5, NULL, NULL);
CREATE MATERIALIZED VIEW total AS SELECT sum(balance) FROM account;
