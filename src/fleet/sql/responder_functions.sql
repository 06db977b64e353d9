-- All that a responder can change.

SET LOCAL search_path = cuwarden;

-- Without `_by` they are open again. If one is missing, it gives its number and changes nothing.
CREATE OR REPLACE FUNCTION responder_acknowledge(_ids bigint[], _by text, _note text) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE _missing bigint;
BEGIN
  PERFORM FROM alerts WHERE id = ANY (_ids) ORDER BY id FOR NO KEY UPDATE;
  SELECT min(wanted) INTO _missing FROM unnest(_ids) AS wanted
  WHERE NOT EXISTS (SELECT FROM alerts WHERE id = wanted);
  IF _missing IS NULL THEN
    UPDATE alerts SET acknowledged_at = CASE WHEN _by <> '' THEN now() END, acknowledged_by = _by,
      acknowledged_login = session_user, note = _note WHERE id = ANY (_ids);
  END IF;
  RETURN _missing;
END $$;

-- Gives a name that no node has, and then changes nothing. A heartbeat brings a node back.
CREATE OR REPLACE FUNCTION responder_retire(_names text[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE _missing text;
BEGIN
  SELECT min(wanted) INTO _missing
  FROM (SELECT unnest(_names) EXCEPT SELECT name FROM nodes) AS t (wanted);
  IF _missing IS NULL THEN
    UPDATE nodes SET retired_at = now()
    WHERE id IN (SELECT id FROM nodes WHERE name = ANY (_names) ORDER BY id FOR NO KEY UPDATE);
  END IF;
  RETURN _missing;
END $$;

-- Pruning goes in short steps, so that no sender waits long for it.
CREATE OR REPLACE FUNCTION responder_begin_pruning() RETURNS timestamptz LANGUAGE sql AS $$
  UPDATE settings SET pruned_before = now() - make_interval(days => keep_days) RETURNING pruned_before
$$;

CREATE OR REPLACE FUNCTION responder_prune_alerts() RETURNS bigint LANGUAGE sql AS $$
  WITH gone AS (
    DELETE FROM alerts WHERE id = ANY (ARRAY(
      SELECT id FROM alerts WHERE last_seen < (SELECT pruned_before FROM settings)
      LIMIT 100 FOR UPDATE SKIP LOCKED)) RETURNING id)
  SELECT count(*) FROM gone
$$;

-- A job that still runs stays, unless its node has not been heard from either.
CREATE OR REPLACE FUNCTION responder_prune_owners() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  _before timestamptz := (SELECT pruned_before FROM settings);
  _ids bigint[] := ARRAY(
    SELECT id FROM owners o WHERE last_seen < _before AND NOT EXISTS (
      SELECT FROM running r JOIN nodes n ON n.id = r.node
      WHERE r.node = o.node AND owner_key = o.key AND n.last_seen >= _before)
    LIMIT 500 FOR UPDATE SKIP LOCKED);
BEGIN
  DELETE FROM loads WHERE owner = ANY (_ids);
  DELETE FROM sources WHERE owner = ANY (_ids);
  DELETE FROM owners WHERE id = ANY (_ids);
  RETURN cardinality(_ids);
END $$;

CREATE OR REPLACE FUNCTION responder_prune_nodes() RETURNS bigint LANGUAGE sql AS $$
  WITH gone AS (
    DELETE FROM nodes WHERE last_seen < (SELECT pruned_before FROM settings)
      AND id NOT IN (SELECT node FROM owners UNION SELECT node FROM node_alerts) RETURNING id)
  SELECT count(*) FROM gone
$$;

-- It locks the node before the settings, as a sender does.
CREATE OR REPLACE FUNCTION responder_prune_evidence() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  _node bigint := (SELECT node FROM unused_evidence LIMIT 1);
  _count bigint;
  _size bigint;
BEGIN
  PERFORM FROM nodes WHERE id = _node FOR NO KEY UPDATE;
  WITH gone AS (
    DELETE FROM evidence WHERE digest IN (SELECT digest FROM unused_evidence WHERE node = _node)
    RETURNING size)
  SELECT count(*), coalesce(sum(size), 0) INTO _count, _size FROM gone;
  UPDATE nodes SET evidence_bytes = evidence_bytes - _size WHERE id = _node;
  UPDATE settings SET evidence_bytes = evidence_bytes - _size;
  RETURN _count;
END $$;

CREATE OR REPLACE FUNCTION responder_end_pruning() RETURNS void LANGUAGE plpgsql AS $$
DECLARE _before timestamptz := (SELECT pruned_before FROM settings);
BEGIN
  DELETE FROM job_days WHERE day < (_before AT TIME ZONE 'UTC')::date;
  DELETE FROM statuses WHERE hash IN (
    SELECT hash FROM statuses WHERE hash NOT IN (SELECT status FROM nodes WHERE status IS NOT NULL)
    FOR UPDATE SKIP LOCKED);
  DELETE FROM modules m WHERE first_seen < _before
    AND NOT EXISTS (SELECT FROM loads WHERE digest = m.digest)
    AND NOT EXISTS (SELECT FROM alert_modules WHERE digest = m.digest);
END $$;
