-- The three roles, and what each may do. A function's name says whose it is.

SET LOCAL search_path = cuwarden;

DO $$
DECLARE
  _role text;
  _function regprocedure;
BEGIN
  -- Roles belong to the server, and may be there for another database.
  FOREACH _role IN ARRAY '{cuwarden_node,cuwarden_reader,cuwarden_responder}'::text[] LOOP
    IF to_regrole(_role) IS NULL THEN EXECUTE format('CREATE ROLE %I NOLOGIN', _role); END IF;
  END LOOP;
  -- This also takes back what default privileges of the database have given.
  REVOKE ALL ON ALL FUNCTIONS IN SCHEMA cuwarden
    FROM PUBLIC, cuwarden_node, cuwarden_reader, cuwarden_responder;
  REVOKE ALL ON ALL TABLES IN SCHEMA cuwarden
    FROM PUBLIC, cuwarden_node, cuwarden_reader, cuwarden_responder;
  GRANT USAGE ON SCHEMA cuwarden TO cuwarden_node, cuwarden_reader, cuwarden_responder;
  GRANT SELECT ON ALL TABLES IN SCHEMA cuwarden TO cuwarden_reader, cuwarden_responder;

  FOR _function, _role IN
    SELECT oid, CASE WHEN proname = 'schema_version'
      THEN 'cuwarden_node, cuwarden_reader, cuwarden_responder'
      ELSE 'cuwarden_' || substring(proname FROM '^(node|responder)_') END
    FROM pg_proc WHERE pronamespace = 'cuwarden'::regnamespace
  LOOP
    CONTINUE WHEN _role IS NULL;
    EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s', _function, _role);
    EXECUTE format('ALTER FUNCTION %s SECURITY DEFINER SET search_path = cuwarden, pg_temp SET jit = off',
      _function);
    -- A pooled connection keeps the plans that it made while the tables were still small.
    IF _role = 'cuwarden_node' THEN
      EXECUTE format('ALTER FUNCTION %s SET enable_seqscan = off', _function);
    END IF;
  END LOOP;
END $$;
