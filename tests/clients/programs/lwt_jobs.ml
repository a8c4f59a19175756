open Lwt.Syntax

let timers () =
  let order = ref [] in
  let nap n = let+ () = Lwt_unix.sleep (0.02 *. float n) in order := string_of_int n :: !order in
  Lwt.cancel (nap 2);
  let+ () = Lwt.join (List.map nap [5; 1; 4; 3]) in
  String.concat "" (List.rev !order)

let stream n =
  let a, b = Lwt_unix.socketpair PF_UNIX SOCK_STREAM 0 in
  let data = String.init 500_000 (fun i -> Char.chr ((i * n + i / 251) land 255)) in
  let output = Lwt_io.of_fd ~mode:Output a and input = Lwt_io.of_fd ~mode:Input b in
  let* () = let* () = Lwt_io.write output data in Lwt_io.close output
  and* got = Lwt_io.read input in
  let+ () = Lwt_io.close input in
  if got = data then 1 else 0

let sum f n =
  let+ results = Lwt.all (List.init n f) in
  string_of_int (List.fold_left ( + ) 0 results)

let child n =
  let+ status = Lwt_process.exec (Lwt_process.shell (Printf.sprintf "exit %d" n)) in
  match status with WEXITED code -> code | _ -> -1

let timeout () =
  let silent, _ = Lwt_io.pipe () in
  Lwt.catch (fun () -> Lwt_unix.with_timeout 0.1 (fun () -> Lwt_io.read_line silent))
    (function Lwt_unix.Timeout -> Lwt.return "timeout" | e -> raise e)

let () =
  Lwt_engine.Ev_backend.[select; poll; epoll] |> List.iter @@ fun backend ->
  Lwt_engine.set (new Lwt_engine.libev ~backend ());
  let run job = Lwt_main.run (job ()) in
  print_endline @@ String.concat " " @@ List.map run
    [timers; (fun () -> sum stream 40); (fun () -> sum child 10);
     (fun () -> sum (Lwt_preemptive.detach succ) 100); timeout]
