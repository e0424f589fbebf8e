import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;

/** Prints two loopback ports that are free now. */
final class FreePorts {
  public static void main(String[] args) throws IOException {
    InetAddress loopback = InetAddress.getByName("127.0.0.1");
    try (ServerSocket first = new ServerSocket(0, 1, loopback);
        ServerSocket second = new ServerSocket(0, 1, loopback)) {
      System.out.println(first.getLocalPort() + " " + second.getLocalPort());
    }
  }
}
