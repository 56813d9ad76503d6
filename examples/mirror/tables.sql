CREATE TABLE customers (id bigint PRIMARY KEY, name text NOT NULL, born date);
CREATE TABLE orders (shop integer, id bigint, item text NOT NULL, PRIMARY KEY (shop, id));
