-- Run this from the repository root. It is idempotent: each file is loaded once.
CREATE TABLE IF NOT EXISTS delta.`lake/orders` (id INT, customer STRING, total DECIMAL(10,2), placed_on DATE);

COPY INTO delta.`lake/orders` FROM 'examples/orders' FILEFORMAT = CSV;

SELECT * FROM delta.`lake/orders` ORDER BY id;
