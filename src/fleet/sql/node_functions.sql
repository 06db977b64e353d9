-- A node can only call the functions named node_*, here and in the other files of that name. Each
-- works on the records of the key that it is given. Each call is one transaction.
-- Rows that nodes share are locked in one order, so that no two calls wait for each other for good:
-- the node, the alert, and then the modules by digest.

SET LOCAL search_path = cuwarden;

CREATE OR REPLACE FUNCTION schema_version() RETURNS int LANGUAGE sql STABLE
AS 'SELECT version FROM settings';

-- No node can overflow a total that others add to.
CREATE OR REPLACE FUNCTION plus(total bigint, more numeric) RETURNS bigint LANGUAGE sql IMMUTABLE
AS 'SELECT least(total + greatest(more, 0), 1e18)::bigint';

CREATE OR REPLACE FUNCTION node_join(_key bytea, _name text,
  OUT revision bigint, OUT pruned_before timestamptz, OUT other_name text)
LANGUAGE plpgsql AS $$
BEGIN
  IF length(_key) < 32 THEN RAISE 'the key of a node has 32 bytes'; END IF;
  INSERT INTO nodes (store, name) VALUES (sha256(_key), _name) ON CONFLICT DO NOTHING;
  SELECT n.revision, s.pruned_before
  INTO revision, pruned_before
  FROM nodes n, settings s WHERE store = sha256(_key) AND name = _name;
  SELECT min(name) INTO other_name FROM nodes
  WHERE store = sha256(_key) AND name <> _name AND has_agent AND retired_at IS NULL;
END $$;

-- A sender sends only what it thinks is missing. After a failover, a restore or a second sender it
-- may be wrong, which shows in the count of its writes.
CREATE OR REPLACE FUNCTION begin_write(_key bytea, _name text, _revision bigint) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE _node bigint;
BEGIN
  UPDATE nodes SET revision = revision + 1
  WHERE store = sha256(_key) AND name = _name AND revision = _revision RETURNING id INTO _node;
  IF NOT FOUND THEN
    RAISE serialization_failure USING MESSAGE = 'the sender is out of step with the database';
  END IF;
  RETURN _node;
END $$;

-- `status` is left out while it stays the same.
CREATE OR REPLACE FUNCTION node_heartbeat(_key bytea, _name text, _revision bigint, _beat jsonb)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  _node bigint := begin_write(_key, _name, _revision);
  _status text := left(_beat->>'status', 1 << 20);
  _hash bytea := sha256(convert_to(nullif(_status, ''), 'UTF8'));
BEGIN
  IF _hash IS NOT NULL THEN INSERT INTO statuses VALUES (_hash, _status) ON CONFLICT DO NOTHING; END IF;
  UPDATE nodes SET last_seen = now(), retired_at = NULL, login = session_user,
    has_agent = (_beat->'has_agent')::boolean,
    blindness = left(_beat->>'blindness', 2000),
    status = CASE WHEN _status IS NULL THEN status ELSE _hash END,
    dropped_alerts = plus(0, (_beat->'dropped_alerts')::numeric),
    inventory_losses = left(_beat->>'inventory_losses', 2000)
  WHERE id = _node;
END $$;

CREATE OR REPLACE FUNCTION note_modules(_digests bytea[], _times timestamptz[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO modules AS known
  SELECT * FROM (SELECT digest, min(at) AS at FROM unnest(_digests, _times) AS t (digest, at)
                 WHERE length(digest) = 32 GROUP BY digest) AS seen
  WHERE at < coalesce((SELECT first_seen FROM modules m WHERE m.digest = seen.digest), 'infinity')
  ORDER BY digest
  ON CONFLICT (digest) DO UPDATE SET first_seen = least(known.first_seen, excluded.first_seen);
END $$;

CREATE OR REPLACE FUNCTION note_days(_node bigint, _days jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO job_days AS known
  SELECT least(day, (now() AT TIME ZONE 'UTC')::date), _node, left(owner, 24), max(coverage)
  FROM jsonb_to_recordset(_days) AS t (day date, owner text, coverage coverage)
  WHERE day >= (SELECT (pruned_before AT TIME ZONE 'UTC')::date FROM settings) GROUP BY 1, 3
  ON CONFLICT (day, node, owner_key) DO UPDATE SET coverage = excluded.coverage
  WHERE excluded.coverage > known.coverage;
END $$;
