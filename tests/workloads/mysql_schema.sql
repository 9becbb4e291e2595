CREATE TABLE account (
    id int AUTO_INCREMENT PRIMARY KEY,
    name varchar(100) UNIQUE COMMENT 'USE x; isn''t run',
    balance bigint NOT NULL CHECK (balance >= 0),
    doubled bigint AS (balance * 2) STORED,
    state enum('ok', 'so;so') DEFAULT 'so;so',
    photo blob,
    `größe; :x` json
);
CREATE TABLE entry (id int AUTO_INCREMENT PRIMARY KEY, account int, FOREIGN KEY (account) REFERENCES account (id));
CREATE TABLE bin (id int) PARTITION BY HASH (id) PARTITIONS 2;
CREATE VIEW rich AS SELECT a.id FROM account AS a JOIN entry ON entry.account = a.id WHERE a.balance > 50;
CREATE TRIGGER noted AFTER UPDATE ON account FOR EACH ROW
BEGIN
    IF NEW.balance <> OLD.balance THEN
        INSERT INTO entry (account) VALUES (NEW.id);
    END IF;
END;
DELIMITER //
CREATE FUNCTION fee(amount int) RETURNS int DETERMINISTIC
BEGIN
    RETURN CASE WHEN amount > 10 THEN 2 ELSE 1 END;
END //
CREATE EVENT tidy ON SCHEDULE EVERY 1 YEAR DISABLE DO DELETE FROM bin //
DELIMITER ;
INSERT INTO account (name, balance, photo, `größe; :x`) VALUES
    ('O''Neil\t\\ 日本 🙂\n*/ USE x;', 100, x'00ff27', '{"a": ":b"}'),
    (NULL, 5, NULL, NULL);
