CREATE TABLE family_parents (
    id BIGINT, name STRING, children BIGINT, total BIGINT, PRIMARY KEY (id) NOT ENFORCED
) WITH (jdbc(family.parents));

INSERT INTO family_parents
SELECT p.id, p.name, COALESCE(c.children, 0), COALESCE(c.total, 0)
FROM parents p
LEFT JOIN (SELECT parent, COUNT(*) AS children, SUM(amount) AS total FROM children GROUP BY parent) c ON c.parent = p.id;
