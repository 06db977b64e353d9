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
      last_closed_at = CASE WHEN _by <> '' THEN now() ELSE 'epoch' END,
      acknowledged_login = session_user, note = _note WHERE id = ANY (_ids);
  END IF;
  RETURN _missing;
END $$;

-- Gives a name that no node has, and then changes nothing. Of several entries under one name, the
-- one that was heard last has replaced the others, and stays. A heartbeat brings a node back.
CREATE OR REPLACE FUNCTION responder_retire(_names text[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE _missing text;
BEGIN
  SELECT min(wanted) INTO _missing
  FROM (SELECT unnest(_names) EXCEPT SELECT name FROM nodes) AS t (wanted);
  IF _missing IS NULL THEN
    UPDATE nodes SET retired_at = now()
    WHERE id IN (SELECT id FROM (
      SELECT id, count(*) OVER (PARTITION BY name) AS entries,
        row_number() OVER (PARTITION BY name ORDER BY has_agent DESC, last_seen DESC) AS place
      FROM nodes WHERE name = ANY (_names) AND retired_at IS NULL) AS t WHERE entries = 1 OR place > 1);
  END IF;
  RETURN _missing;
END $$;

-- Pruning goes in short steps, so that no sender waits long for it.
CREATE OR REPLACE FUNCTION responder_begin_pruning() RETURNS timestamptz LANGUAGE sql AS $$
  UPDATE settings SET pruned_before = now() - make_interval(days => keep_days) RETURNING pruned_before
$$;

-- Each step gives how many it has worked on, and is repeated until that is 0.

-- An alert that other nodes keep alive loses the old nodes' part, and its totals with that.
CREATE OR REPLACE FUNCTION responder_prune_alerts() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  _before timestamptz := (SELECT pruned_before FROM settings);
  _ids bigint[] := ARRAY(
    SELECT id FROM alerts WHERE id IN (SELECT alert FROM node_alerts WHERE last_seen < _before)
    LIMIT 100 FOR UPDATE SKIP LOCKED);
BEGIN
  DELETE FROM node_alerts WHERE alert = ANY (_ids) AND last_seen < _before;
  DELETE FROM alerts a WHERE id = ANY (_ids) AND NOT EXISTS (SELECT FROM node_alerts WHERE alert = a.id);
  DELETE FROM alert_hosts WHERE alert = ANY (_ids) AND last_seen < _before;
  DELETE FROM alert_processes p WHERE alert = ANY (_ids)
    AND NOT EXISTS (SELECT FROM node_alerts WHERE id = p.node_alert);
  WITH left_over AS (
    SELECT alert, digest, plus(0, sum(m.count)) AS count FROM node_alerts
    JOIN node_alert_modules m ON node_alert = id WHERE alert = ANY (_ids) GROUP BY alert, digest)
  UPDATE alert_modules m SET count = coalesce(left_over.count, 0)
  FROM alert_modules same LEFT JOIN left_over USING (alert, digest)
  WHERE same.alert = ANY (_ids) AND (m.alert, m.digest) = (same.alert, same.digest);
  DELETE FROM alert_modules WHERE alert = ANY (_ids) AND count = 0;
  UPDATE alerts a SET (count, denied, killed, unlisted) = (
      SELECT plus(0, sum(count)), plus(0, sum(denied)), plus(0, sum(killed)), plus(0, sum(unlisted))
      FROM node_alerts WHERE alert = a.id),
    module_count = (SELECT count(*) FROM alert_modules WHERE alert = a.id),
    process_count = (SELECT count(*) FROM alert_processes WHERE alert = a.id),
    host_count = (SELECT count(*) FROM alert_hosts WHERE alert = a.id)
  WHERE id = ANY (_ids);
  RETURN cardinality(_ids);
END $$;

-- A job that still runs keeps its modules, unless it makes so many that its node forgets them too.
CREATE OR REPLACE FUNCTION responder_prune_owners() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  _before timestamptz := (SELECT pruned_before FROM settings);
  _ids bigint[] := ARRAY(
    SELECT id FROM owners o WHERE oldest_load < _before AND (forgotten > 0 OR NOT EXISTS (
      SELECT FROM running r JOIN nodes n ON n.id = r.node
      WHERE r.node = o.node AND owner_key = o.key AND n.last_seen >= _before))
    LIMIT 500 FOR UPDATE SKIP LOCKED);
BEGIN
  DELETE FROM loads WHERE owner = ANY (_ids) AND last_seen < _before;
  DELETE FROM sources WHERE owner = ANY (_ids) AND (owner, id) IN (
    SELECT owner, id FROM sources WHERE owner = ANY (_ids)
    EXCEPT SELECT owner, source FROM loads WHERE owner = ANY (_ids));
  DELETE FROM owners WHERE id = ANY (_ids) AND NOT EXISTS (SELECT FROM loads WHERE owner = id);
  UPDATE owners SET oldest_load = (SELECT min(last_seen) FROM loads WHERE owner = id) WHERE id = ANY (_ids);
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
